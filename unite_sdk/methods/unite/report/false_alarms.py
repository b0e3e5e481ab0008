"""Watch the negatives that a finished run did not learn from."""

from dataclasses import asdict
from typing import Any

from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.report.finished import Finished
from unite_sdk.runtime.watching.false_alarms import count_false_alarms

_UNMEASURED = (
    "False alarms were not measured, because {}. "
    "Run `unite evaluate --negatives` on footage in which none of the actions happens."
)


def false_alarm_facts(finished: Finished) -> dict[str, Any]:
    negatives = finished.job.data.negatives
    facts = {"negative_windows": len(negatives.windows), "false_alarms": None}
    if not negatives.held_out:
        reason = "the negatives were too short to hold any back" if negatives.digests else "no negatives were given"
        return facts | {"false_alarms_verdict": _UNMEASURED.format(reason)}
    try:
        alarms = count_false_alarms(finished.classifier, negatives.held_out)
    except UniteError as error:  # the model is done, so the run must still get its report
        return facts | {"false_alarms_verdict": _UNMEASURED.format(f"watching failed ({error})")}
    verdict = f"{alarms} The model did not learn from that part of the negatives."
    return facts | {"false_alarms": asdict(alarms), "false_alarms_verdict": verdict}
