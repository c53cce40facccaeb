// Opens a scan on the review page, with the means to mend its result if the reviewer may.
import { NO_ANSWER, ask } from "../../api.js";
import { Draft, hasKeptChanges } from "../draft.js";
import { byId, html } from "../elements.js";
import * as canals from "./canals.js";
import { bindControls, listSegments, windowSetter } from "./controls.js";
import { addLengths, cursorMarks } from "./marks.js";
import { addPlaces } from "./places.js";
import { addViewTools, listenTo } from "./pointer.js";
import * as resection from "./resection.js";
import { Scan } from "./scan.js";
import { addToothEditor } from "./teeth.js";

const RETRY_MS = 3000;
const { api, result, window: usualWindow } = byId("panes").dataset;
const note = byId("image-note");
const draft = byId("correct") && new Draft((changes) => canals.lackOf(changes) || resection.lackOf(changes));

async function open(isRetry) {
  const address = result ? `${api}?${new URLSearchParams({ result })}` : api;
  const response = await ask(address, { headers: isRetry ? { "X-Poll": "1" } : {} }).catch((error) => error);
  if (response instanceof Error) {
    fail(`${response.message} Trying again…`);
    return setTimeout(open, RETRY_MS, true);
  }
  const answer = await response.json().catch(() => null); // a proxy's error is no JSON
  if (response.ok && answer) show(answer);
  else fail(answer?.detail ?? `${NO_ANSWER} Load the page again.`);
}

// Kept changes hold back Release, and the tools that would undo them need the scan.
function fail(words) {
  note.textContent = words;
  if (!draft) return;
  byId("discard").hidden = !hasKeptChanges();
  byId("discard").onclick = () => {
    draft.set({});
    byId("discard").hidden = true;
  };
}

// Measuring a draft takes the node seconds and memory, which a reviewer who only looks need not cost.
function offerMending(scan, places) {
  byId("mend").onclick = async () => {
    [byId("mend").hidden, byId("preparing").hidden] = [true, false];
    await draft.measure();
    [byId("preparing").hidden, byId("mend-tools").hidden, byId("mend-tools").disabled] = [true, false, false];
  };
  draft.addEventListener("measured", places.linkAll);
  if (byId("end-1")) resection.addResectionEditor(scan, draft);
  else [canals.addCanalEditor, addToothEditor].forEach((add) => add(scan, draft));
  if (hasKeptChanges()) byId("mend").onclick();
}

function show(facts) {
  const scan = new Scan(facts, facts.guide?.window ?? (usualWindow ? usualWindow.split(" ").map(Number) : facts.window));
  note.hidden = byId("discard").hidden = true;
  byId("scan-warnings").append(...facts.warnings.map((words) => html("p", { className: "notice warn" }, words)));
  scan.painters.push((pane, cut) => cursorMarks(scan, pane, cut));
  scan.addEventListener("moved", () => (byId("position").value = scan.cursor.point.map((mm) => (Math.round(mm * 100) / 100 + 0).toFixed(2)).join(", ")));
  addViewTools(scan, windowSetter(scan));
  addLengths(scan);
  listSegments(scan);
  const places = addPlaces(scan);
  if (draft) offerMending(scan, places);
  scan.moveCursor({ point: places.first ?? scan.cursor.point });
  scan.show();
  for (const pane of scan.panes) listenTo(pane, scan);
  bindControls(scan);
  byId("scan-tools").disabled = false;
}

open(false);
