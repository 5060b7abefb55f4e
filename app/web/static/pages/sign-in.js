import { form, refresh, submit } from "../actions.js";
import { signIn } from "../api.js";
import { card, el, heading, row } from "../dom.js";
import { field } from "../parts/fields.js";
import { goToProvider } from "../provider.js";
import { HAS_PROVIDER } from "../settings.js";

export function signInPage() {
  const key = el("input", { type: "password", required: true, autofocus: !HAS_PROVIDER, pattern: "[ -~]+" });
  const enter = async () => {
    await signIn(key.value.trim()).catch((error) => {
      throw error.status === 401 ? new Error("The server does not know this key.") : error;
    });
    refresh();
  };
  const help =
    "A new server keeps its key in the file `api-key` of its data folder, and prints that file's path as it starts. " +
    "Or use its `PHENOSERVE_API_KEY`, or a key that you were given. The key is forgotten when this tab closes.";
  const title = heading("Sign in", "Find patient subtypes, and see whether to believe them.");
  return el(
    "div",
    { class: "narrow" },
    title,
    HAS_PROVIDER && card(null, form(goToProvider, row(submit("Sign in with your organisation")))),
    card(null, form(enter, field("API key", key, help), row(submit("Sign in", HAS_PROVIDER ? null : "primary")))),
  );
}
