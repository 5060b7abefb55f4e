import { announce, button, form, submit } from "../actions.js";
import { call, get } from "../api.js";
import { card, el, fill, note, row } from "../dom.js";
import { administration, keyLabel } from "../parts/administration.js";
import { field, radios } from "../parts/fields.js";
import { badge, pagedTable } from "../parts/table.js";
import { moment, titled } from "../words.js";

const SCOPES = [
  ["lookup", "Lookup", "Asks models about new patients. Give this to an EHR."],
  ["train", "Train", "Also uploads, reads and deletes data, trains and publishes."],
  ["admin", "Admin", "Also manages keys, reads the audit trail, erases patients and imports models."],
];

export async function keysPage() {
  const [{ top, keys }, caller] = await Promise.all([administration("admin"), get("caller")]);

  async function revoke(key) {
    const consequence = key.id === caller.actor ? "You signed in with it" : "Whatever uses it is refused at once";
    if (!confirm(`Revoke the key ${key.name}? ${consequence}, and this cannot be undone.`)) return;
    await call("DELETE", `keys/${key.id}`);
    announce(`Revoked the key ${key.name}.`);
    key.revoked = true;
    list.show(keys);
  }

  const cellsOf = (key) => [
    keyLabel(key),
    titled(key.scope),
    badge(key.revoked ? "revoked" : "active"),
    moment(key.created_at),
    key.revoked
      ? "–"
      : button("Revoke", () => revoke(key), { class: "quiet danger", "aria-label": `Revoke ${key.name}` }),
  ];
  const list = pagedTable(["Key", "Scope", "Status", "Made", "Actions"], cellsOf, "None but the server's own key.");
  const made = (key) => {
    keys.unshift(key);
    list.show(keys, 0);
  };
  return [top, card("Make a key", keyForm(made)), card("Keys", list.show(keys))];
}

/** `then` gets the new key without its secret. */
function keyForm(then) {
  const [name, shown] = [el("input", { required: true, maxlength: 256 }), el("div")];
  let scope = "lookup";
  const make = async () => {
    const { key: secret, ...key } = await call("POST", "keys", { name: name.value.trim(), scope });
    const copy = el("input", { value: secret, readonly: true, class: "code", onfocus: () => copy.select() });
    const advice = "Copy it now. It is shown only this once, since the server keeps only a digest.";
    fill(shown, note("caution", field(`The key for ${key.name}`, copy, advice)));
    copy.focus();
    name.value = "";
    then(key);
  };
  const scopes = radios("Scope", SCOPES, scope, (chosen) => (scope = chosen));
  return [form(make, field("Name", name, "Who or what will use it."), scopes, row(submit("Make the key"))), shown];
}
