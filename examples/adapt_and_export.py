"""Adapt, then write a Triton repository: python adapt_and_export.py SOURCE TARGET OUT [SETTINGS.yaml]"""

import sys

from unite_sdk import Adapter

source, target, out, *config = sys.argv[1:]
run = Adapter(source, target, out, config=config[0] if config else None).fit()
print(run.report["verdict"])
print(run.export("triton"))
