// How two models divide the same patients.

// A line of the members CSV: an id, quoted if need be, then the subtype and the confidence.
const MEMBER = /("(?:[^"]|"")*"|[^,\n]*),([^,\n]*),[^\n]*\n/gy;

/** From each patient to the subtype. Those without one are left out. */
export function readMembers(csv) {
  const rows = Array.from(csv.matchAll(MEMBER), ([, id, subtype]) => [id, subtype]).slice(1);
  return new Map(rows.filter(([, subtype]) => subtype !== "").map(([id, subtype]) => [id, Number(subtype)]));
}

export function crossTable(first, second, nRows, nColumns) {
  const counts = Array.from({ length: nRows }, () => Array(nColumns).fill(0));
  for (const [id, subtype] of first) if (second.has(id)) counts[subtype][second.get(id)] += 1;
  return counts;
}

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Hubert and Arabie's index, from pairs of patients who share a subtype. */
export function adjustedRand(counts) {
  const pairs = (sizes) => sum(sizes.map((size) => (size * (size - 1)) / 2));
  const inBoth = pairs(counts.flat());
  const inFirst = pairs(counts.map(sum));
  const inSecond = pairs(counts[0].map((_, column) => sum(counts.map((row) => row[column]))));
  if (inBoth === inFirst && inBoth === inSecond) return 1;
  const byChance = (inFirst * inSecond) / pairs([sum(counts.flat())]);
  return (inBoth - byChance) / ((inFirst + inSecond) / 2 - byChance);
}
