const MOST_BARS = 5;
const player = $("player");
let file;
let task = new AbortController();
let shown = { events: [], seconds: 0 };  // what the picture is marked with as it plays

const percent = share => `${Math.round(100 * share)}%`;
const span = (textContent, className = "") => make("span", { textContent, className });

function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${(tenths % 600 / 10).toFixed(1).padStart(4, "0")}`;
}

function placeOf([left, top, right, bottom]) {
  const third = (from, to) => Math.floor(1.5 * (from + to));
  const words = [["top", "", "bottom"][third(top, bottom)], ["left", "", "right"][third(left, right)]];
  return `at the ${words.filter(Boolean).join(" ") || "centre"} of the picture`;
}

// The answer

function clearAnswer(headline) {
  for (const id of ["detail", "problem", "bars", "events", "timeline"]) $(id).replaceChildren();
  for (const id of ["list", "again", "switch"]) $(id).hidden = true;
  $("headline").textContent = headline;
  mark([], 0);
}

function explain(sentence, warning) {
  $("detail").textContent = warning ? `${sentence} Only part of the video could be read: ${warning}.` : sentence;
}

function showClip({ label, confidence, probabilities, warning, box, none_of_these }, isBackground) {
  if (isBackground) {
    clearAnswer("Nothing is happening");
    explain(`The model gives “${label}”, its background class, ${percent(confidence)}.`, warning);
  } else if (none_of_these) {
    clearAnswer("None of the model's actions");
    explain(`The nearest is “${label}”, but the model is not sure enough that it happens.`, warning);
    return;  // the bars add up to 100% whatever the video shows
  } else {
    clearAnswer(label);
    explain(`Confidence ${percent(confidence)}${box ? `, ${placeOf(box)}` : ""}.`, warning);
    mark([{ label, box, start: 0, end: Infinity }], 0);
  }
  for (const [name, value] of Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, MOST_BARS)) {
    $("bars").append(span(name), make("progress", { value, ariaLabel: name }), span(percent(value)));
  }
}

function showEvents(segments) {
  const seconds = segments.reduce((longest, { end }) => Math.max(longest, end), 0);
  const events = segments.filter(({ label }) => label !== null).sort((a, b) => a.start - b.start);
  const warning = segments.find(segment => segment.warning)?.warning;
  clearAnswer(events.length ? `${events.length} event${events.length > 1 ? "s" : ""}` : "No events");
  if (!events.length) return explain(`The model sees none of its actions in ${clock(seconds)} of video.`, warning);
  explain(`In ${clock(seconds)} of video. Choose a time to play from there.`, warning);
  $("list").hidden = false;
  $("events").append(...events.map(rowOf));
  for (const label of new Set(events.map(event => event.label))) {
    const marks = events.filter(event => event.label === label).map(event => markOf(event, seconds));
    $("timeline").append(span(label), make("div", { className: "lane" }, ...marks));
  }
  $("timeline").append(make("div", { className: "axis note" }, span(clock(0)), span(clock(seconds))));
  mark(events, seconds);
}

function rowOf({ start, end, label, confidence, box }) {
  const time = make("button", { onclick: () => seek(start) }, `${clock(start)}–${clock(end)}`);
  const cells = [[time], [span(label), box ? span(placeOf(box), "note") : ""], [percent(confidence)]];
  return make("tr", {}, ...cells.map(content => make("td", {}, ...content)));
}

function markOf({ start, end, label }, seconds) {
  return make("button", {
    title: `${label}, ${clock(start)} to ${clock(end)}`,
    style: `left: ${100 * start / seconds}%; width: ${100 * (end - start) / seconds}%`,
    onclick: () => seek(start),
  });
}

// The picture

function seek(seconds) {
  player.currentTime = seconds;
  $("stage").scrollIntoView({ block: "nearest" });
}

function mark(events, seconds) {
  shown = { events, seconds };
  followPlayer();
}

function followPlayer() {
  const time = player.currentTime + 0.001;  // a seek can land just short
  const isNow = ({ start, end }) => start <= time && time < end;
  $("boxes").replaceChildren(...shown.events.filter(event => event.box && isNow(event)).flatMap(outline));
  [...$("events").rows].forEach((row, index) => row.classList.toggle("now", isNow(shown.events[index])));
  $("timeline").style.setProperty("--played", `${100 * Math.min(time / shown.seconds, 1)}%`);
}

function outline({ label, box }) {
  const [left, top, right, bottom] = box.map(share => 100 * share);
  const frame = `left: ${left}%; top: ${top}%; width: ${right - left}%; height: ${bottom - top}%`;
  // The name grows towards the middle, so that it stays in the picture.
  const across = left < 50 ? `left: ${left}%` : `right: ${100 - right}%`;
  const down = top > 100 - bottom ? `bottom: ${100 - top}%` : `top: ${bottom < 85 ? bottom : top}%`;
  return [make("div", { className: "box", style: frame }), make("span", { className: "tag", style: `${across}; ${down}` }, label)];
}

function closePlayer() {
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
  $("stage").hidden = true;
  $("playback").textContent = "";
}

// Gives whether the browser shows a picture. Of some files it plays only the sound.
function play(blob) {
  closePlayer();
  return new Promise(resolve => {
    let hasPlayed = false;
    player.onloadedmetadata = () => {
      if (!player.videoWidth) return player.onerror();
      $("stage").style.setProperty("--shape", player.videoWidth / player.videoHeight);
      $("stage").hidden = false;
    };
    player.onloadeddata = () => {
      hasPlayed = true;
      resolve(true);
    };
    player.onerror = () => {
      closePlayer();
      if (hasPlayed) $("playback").textContent = "This browser cannot play the rest of the file.";
      resolve(false);
    };
    player.src = URL.createObjectURL(blob);
  });
}

async function playCopy(signal) {
  const why = "This browser cannot play the file";
  $("playback").textContent = `${why}. Converting it…`;
  const copy = await upload(`preview.${PREVIEW_FORM}`, signal).then(reply => reply.blob()).catch(() => null);
  if (signal.aborted) return;
  const outcome = copy && await play(copy) ? "this is a brightened copy, which may skip frames" : "there is no picture";
  $("playback").textContent = `${why}, so ${outcome}.`;
}

// The server

async function readLimits() {
  const { limits } = await (await request("v2/models/unite")).json();
  $("limits").textContent = `Up to ${limits.upload_mb} MB and ${limits.video_seconds} s.`;
  return limits;
}

// A server that refuses an upload halfway can look to a browser like one that has stopped, so ask it first.
async function checkUpload() {
  const { upload_mb } = await readLimits();
  if (file.size > upload_mb * 1e6) throw new Error(`This file is over the server's limit of ${upload_mb} MB.`);
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("This file cannot be opened. It may be a folder, or have changed. Choose it again.");
  });
}

function upload(route, signal) {
  const body = new FormData();
  body.append("file", file);
  return request(route, { method: "POST", body, signal });
}

// `work` gives the answer. Nothing is shown of a task that a later file has replaced.
async function attempt(work, show) {
  const { signal } = task;
  clearAnswer(file ? "Working…" : "");
  try {
    const answer = await work(signal);
    if (!signal.aborted) show(answer);
  } catch (error) {
    if (signal.aborted) return;
    clearAnswer(file ? "No answer" : "");
    $("problem").textContent = error.message;
    $("again").hidden = !$("locked").hidden;
  }
}

function offer(textContent, onclick) {
  Object.assign($("switch"), { textContent, onclick, hidden: false });
}

// A clip's events come from short windows, and can differ from its one answer, so the two are never shown together.
function showDescription(description) {
  const { segments, prediction, is_background, has_timeline } = description;
  if (segments) return showEvents(segments);
  showClip(prediction, is_background);
  if (!has_timeline) return;
  offer("List events over time instead", () => attempt(
    async signal => (await upload("timeline", signal)).json(),
    segments => {
      showEvents(segments);
      offer("Give one answer instead", () => showDescription(description));
    }));
}

function begin(chosen) {
  task.abort();
  task = new AbortController();
  const { signal } = task;
  file = chosen;
  if (!file) return attempt(readLimits, () => {});
  $("name").textContent = file.name;
  const isPlaying = play(file);
  attempt(
    async () => {
      await checkUpload();
      return (await upload("describe", signal)).json();
    },
    description => {
      showDescription(description);
      isPlaying.then(plays => plays || signal.aborted || playCopy(signal));
    });
}

player.ontimeupdate = player.onseeking = followPlayer;
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  if (target.files.length) begin(target.files[0]);
  target.value = "";  // or choosing the same file again would change nothing
};
$("again").onclick = () => begin(file);
$("locked").onsubmit = event => {
  event.preventDefault();
  begin(file);
};
document.ondragover = event => event.preventDefault();
document.ondrop = event => {
  event.preventDefault();
  if (event.dataTransfer.files.length) begin(event.dataTransfer.files[0]);
};
begin();
