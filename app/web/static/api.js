// Calls to /v1. The key lives as long as the tab, and is never a cookie, so no other site can make a browser send it.

const POLL_MILLISECONDS = 500;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get passing() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

export const storedKey = () => sessionStorage.getItem("key");

/** Of someone who came through the identity provider: their name, and their scope in each of their projects. */
export const storedPerson = () => JSON.parse(sessionStorage.getItem("person"));

export const storedProject = () => sessionStorage.getItem("project");

export const projectHeader = () => (storedProject() ? { "Phenoserve-Project": storedProject() } : {});

export function chooseProject(project) {
  sessionStorage.setItem("project", project);
  sessionStorage.setItem("scope", storedPerson().projects[project]);
}

export const mayOnlyLookUp = () => sessionStorage.getItem("scope") === "lookup";
export const mayAdminister = () => sessionStorage.getItem("scope") === "admin";

export async function signIn(key) {
  const { scope } = await (await send("GET", "caller", { key })).json();
  sessionStorage.setItem("scope", scope);
  sessionStorage.setItem("key", key);
}

/** Reloading also drops the files and patients that the page holds. */
export function signOut() {
  sessionStorage.clear();
  location.reload();
}

export async function send(method, path, { body, type, accept = "*/*", key = storedKey() } = {}) {
  const headers = {
    Authorization: `Bearer ${key}`,
    Accept: accept,
    ...projectHeader(),
    ...(type && { "Content-Type": type }),
  };
  const response = await fetch(`v1/${path}`, { method, body, headers, cache: "no-store" }).catch(() => {
    const hint = body instanceof FormData ? " If a file has changed since you chose it, choose it again." : "";
    throw new Refusal(0, `The server did not answer.${hint}`);
  });
  if (response.ok) return response;
  if (response.status === 401 && key === storedKey()) signOut();
  throw await refusalOf(response);
}

export async function refusalOf(response) {
  const problem = await response.json().catch(() => ({}));
  return new Refusal(response.status, problem.detail ?? `The server answered with status ${response.status}.`);
}

export async function call(method, path, json) {
  const response = await send(method, path, json && { body: JSON.stringify(json), type: "application/json" });
  return response.status === 204 ? null : response.json();
}

export const get = (path) => call("GET", path);

/** All pages of a list. */
export async function every(kind) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(cursor ? `${kind}?cursor=${cursor}` : kind);
    items.push(...page[kind.replace("-", "_")]);
    cursor = page.next;
  } while (cursor);
  return items;
}

/** Repeats `look` until it gives something or the page is left. It outlasts a restart of the server. */
export async function waitFor(look, signal, onOutage = () => {}) {
  for (;;) {
    const found = await look().catch((error) => {
      if (!error.passing) throw error;
      onOutage();
    });
    signal.throwIfAborted();
    if (found) return found;
    await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
  }
}

/** The response, once the server no longer answers 202. */
export function whenReady(path, signal, accept) {
  return waitFor(() => send("GET", path, { accept }).then((response) => response.status !== 202 && response), signal);
}
