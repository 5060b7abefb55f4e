// Shows the page that the address names.
import { announce } from "./actions.js";
import { chooseProject, mayAdminister, mayOnlyLookUp, signOut, storedKey, storedPerson, storedProject } from "./api.js";
import { el, fill, heading, link, note, prose } from "./dom.js";
import { auditPage } from "./pages/audit.js";
import { codeMapsPage } from "./pages/code-maps.js";
import { comparePage } from "./pages/compare.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { erasuresPage } from "./pages/erasures.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keysPage } from "./pages/keys.js";
import { lookupPage } from "./pages/lookup.js";
import { managePage } from "./pages/manage.js";
import { modelsPage } from "./pages/models.js";
import { outcomesPage } from "./pages/outcomes.js";
import { publishPage } from "./pages/publish.js";
import { reportPage } from "./pages/report.js";
import { signInPage } from "./pages/sign-in.js";
import { trainPage } from "./pages/train.js";
import { trialsPage } from "./pages/trials.js";
import { validationPage } from "./pages/validation.js";
import { select } from "./parts/fields.js";
import { endSession, returnFromProvider } from "./provider.js";

const ID = String.raw`(\w[\w.-]*)`;

// A page takes a signal, which aborts when it is left, and the ids in its address.
const ROUTES = [
  ["datasets", datasetsPage],
  [`datasets/${ID}`, datasetPage],
  [`datasets/${ID}/train(?:/${ID})?`, trainPage],
  [`datasets/${ID}/trials(?:/${ID})?`, trialsPage],
  ["code-maps", codeMapsPage],
  ["jobs", jobsPage],
  [`jobs/${ID}`, jobPage],
  ["models", modelsPage],
  [`models/${ID}`, reportPage],
  [`models/${ID}/outcomes`, outcomesPage],
  [`models/${ID}/validation`, validationPage],
  [`models/${ID}/publish`, publishPage],
  [`models/${ID}/manage`, managePage],
  [`compare(?:/${ID})?(?:/${ID})?`, comparePage],
  [`lookup(?:/${ID})?`, lookupPage],
  ["admin", keysPage],
  ["admin/audit", auditPage],
  ["admin/erasures", erasuresPage],
];

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let visit = new AbortController();

async function build(path, signal) {
  if (!storedKey()) return signInPage();
  for (const [pattern, page] of ROUTES) {
    const found = path.match(`^${pattern}$`);
    if (found) return page(signal, ...found.slice(1));
  }
  throw new Error("There is no such page");
}

function failurePage(error) {
  const back = el("p", {}, link("", "Go to the first page"));
  return [heading("This page cannot be shown"), note("bad", prose(error.message)), back];
}

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const path = location.hash.slice(2) || (mayOnlyLookUp() ? "lookup" : "datasets");
  main.setAttribute("aria-busy", "true");
  const content = await build(path, signal).catch(failurePage);
  if (signal.aborted) return;
  fill(main, content);
  main.removeAttribute("aria-busy");
  nav.hidden = !storedKey();
  for (const tab of nav.querySelectorAll("a[href^='#']")) {
    tab.ariaCurrent = tab.hash === `#/${path.split("/")[0]}` ? "page" : null;
    tab.hidden = tab.hash === "#/admin" ? !mayAdminister() : mayOnlyLookUp() && tab.hash !== "#/lookup";
  }
  document.title = `${main.querySelector("h1").textContent} · phenoserve`;
  scrollTo(0, 0);
  focusContent();
}

function focusContent() {
  (main.querySelector("[autofocus]") ?? main.querySelector("h1")).focus({ preventScroll: true });
}

/** Another project starts on a fresh page, so that nothing of this one is carried into it. */
function showPerson({ name, projects }) {
  const onchange = (event) => {
    chooseProject(event.target.value);
    history.replaceState(null, "", location.pathname);
    location.reload();
  };
  const choices = Object.keys(projects).map((project) => [project, project]);
  const chooser = choices.length > 1 && select(choices, storedProject(), { "aria-label": "Project", onchange });
  fill(document.querySelector("#person"), name, chooser);
}

async function leave() {
  if (storedPerson()) await endSession();
  signOut();
}

document.querySelector("#skip").addEventListener("click", focusContent);
document.querySelector("#sign-out").addEventListener("click", leave);
// A file that misses its target would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
await returnFromProvider().catch((error) => announce(error.message, "bad"));
if (storedPerson()) showPerson(storedPerson());
addEventListener("hashchange", show);
show();
