// The API names an option between backticks, or as the place that a message starts with. A page calls it by its label.

const PLACE = /(^|; )([a-z_]+(?:\.[^.:;]+|\[\d+\])*): /g;
const QUOTED = /`(\w+)`|`"(\w+)": ([^`]+)`/g;
const EXAMPLE_LIST = /such as \["([^"]*)"\]/g;

const stepsOf = (place) => place.split(/\.|(?=\[)/);

export function optionsIn(message) {
  const places = Array.from(message.matchAll(PLACE), (found) => stepsOf(found[2]));
  return [...places.flat(), ...Array.from(message.matchAll(QUOTED), (found) => found[1] ?? found[2])];
}

/** `labels` is a map from options to what the page calls them. What it does not know stays as it is. */
export function inPageWords(message, labels) {
  const step = (name) => labels.get(name) ?? (name.startsWith("[") ? `line ${Number(name.slice(1, -1)) + 1}` : name);
  const place = (whole, before, path) => {
    const first = stepsOf(path).findIndex((name) => labels.has(name));
    return first < 0 ? whole : `${before}${stepsOf(path).slice(first).map(step).join(", ")}: `;
  };
  const quoted = (whole, alone, name = alone, value = "") =>
    labels.has(name) ? `“${labels.get(name)}”${value && ` to \`${value}\``}` : whole;
  return message.replace(PLACE, place).replace(QUOTED, quoted).replace(EXAMPLE_LIST, "such as $1");
}
