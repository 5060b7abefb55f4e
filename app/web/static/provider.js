// Signing in through the identity provider. What ties its answer to this tab waits in sessionStorage, not in a cookie.
import { chooseProject, refusalOf, storedKey } from "./api.js";

async function post(path, json = {}) {
  const request = { method: "POST", body: JSON.stringify(json), headers: { "Content-Type": "application/json" } };
  const response = await fetch(`sign-in/${path}`, request);
  if (!response.ok) throw await refusalOf(response);
  return response.json();
}

export async function goToProvider() {
  const { url, state, verifier } = await post("start");
  sessionStorage.setItem("attempt", JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(url);
}

/** Does nothing unless the provider has just sent the browser here. */
export async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const attempt = JSON.parse(sessionStorage.getItem("attempt"));
  sessionStorage.removeItem("attempt");
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  if (answer.get("state") !== attempt?.state) throw new Error("This sign-in did not begin in this tab. Try again.");
  if (!answer.has("code")) throw new Error(`The identity provider did not sign you in (${answer.get("error")}).`);
  const { token, ...person } = await post("finish", { code: answer.get("code"), verifier: attempt.verifier });
  sessionStorage.setItem("key", token);
  sessionStorage.setItem("person", JSON.stringify(person));
  chooseProject(Object.keys(person.projects)[0]);
}

/** The tab forgets the token even if the server cannot be told. */
export async function endSession() {
  await fetch("sign-in", { method: "DELETE", headers: { Authorization: `Bearer ${storedKey()}` } }).catch(() => {});
}
