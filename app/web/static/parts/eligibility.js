// Whom a job would train on, counted anew as its form changes.
import { call } from "../api.js";
import { el, fill, hint, note, prose, waiting } from "../dom.js";
import { inPageWords } from "../messages.js";
import { count, counted, countOrRange } from "../words.js";
import { JOB_LABELS } from "./job-labels.js";
import { bar, table } from "./table.js";

const PAUSE_MILLISECONDS = 400;

/** `read` gives the request as it is now. `summary` is one line, and `update` is to be called after each change. */
export function eligibilityPreview(read, signal) {
  const [node, summary] = [el("div"), el("span", { class: "hint", role: "status" })];
  let [wanted, timer, counting] = [null, null, Promise.resolve()];

  async function show(text) {
    const isCurrent = () => text === wanted && !signal.aborted;
    if (!isCurrent()) return;
    const [details, line] = await call("POST", "eligibility", JSON.parse(text)).then(
      (found) => [flow(found), `${countOrRange(found.included)} of ${count(found.n_patients)} patients`],
      (error) => [note("caution", "They cannot be counted. ", inWords(error.message)), null],
    );
    if (!isCurrent()) return;
    fill(node, details);
    fill(summary, line);
  }

  /** One count at a time, since each reads the whole dataset. */
  function update() {
    const text = JSON.stringify(read());
    if (text === wanted) return;
    const pause = wanted ? PAUSE_MILLISECONDS : 0;
    wanted = text;
    fill(node, waiting("Counting"));
    fill(summary);
    clearTimeout(timer);
    timer = setTimeout(() => (counting = counting.then(() => show(text))), pause);
  }

  update();
  return { node, summary, update };
}

const inWords = (message) => prose(inPageWords(message, JOB_LABELS));

function flow(found) {
  const { n_patients: total, included, excluded, n_inputs: inputs, code_map: grouping, obstacle } = found;
  const whole = found.sampled_from ? `In a random sample of all ${count(found.sampled_from)}` : "In the dataset";
  const share = (patients) => bar((patients.at_least + patients.at_most) / 2 / total, countOrRange(patients));
  const rows = [
    [whole, bar(1, count(total))],
    ...excluded.map(({ text, patients }) => [`− ${text}`, share(patients)]),
    [el("strong", {}, obstacle ? "Eligible" : "To train on"), share(included)],
  ];
  const hasRanges = [included, ...excluded.map((one) => one.patients)].some(({ exact }) => exact === null);
  return [
    table(["Step", "Patients"], rows, { stacking: false }),
    obstacle && note("bad", inWords(obstacle)),
    excluded.some(({ reason }) => reason.endsWith("_age")) &&
      hint("Ages are those at time zero, which by default is the first record."),
    excluded.length > 1 && hint("Each patient counts once, under the first reason that holds."),
    hasRanges && hint("A small count is shown as a range, and so is one that would give it away."),
    inputs !== null && hint(`The model would read ${counted(inputs, "input")}. Rare and constant ones are left out.`),
    grouping && hint(mapped(grouping)),
  ];
}

function mapped({ mapped_codes: grouped, unmapped_codes: lacking }) {
  const rest = lacking ? " The others stay as they are." : "";
  return `${count(grouped)} of ${counted(grouped + lacking, "different code")} fall into a group.${rest}`;
}
