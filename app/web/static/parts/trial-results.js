// The jobs that score settings and make no model, and how their results read.
import { el, facts, hint } from "../dom.js";
import { count, rounded } from "../words.js";
import { table } from "./table.js";

const CONTENDERS = {
  glrm: "GLRM",
  pca: "PCA",
  tlstm: "T-LSTM",
  mf1: "MF1-LSTM",
  mf2: "MF2-LSTM",
  lstm: "LSTM",
  linear: "Linear baseline",
};
const METRICS = { auc: "AUC", mse: "Mean squared error" };

export const TRIALS = {
  cross_validate: { label: "Cross-validate ranks", show: crossValidation },
  compare: { label: "Compare networks", show: comparison },
};

function crossValidation({ folds, n_patients: patients, scores, best }) {
  const isBest = ({ method, rank, penalty }) =>
    method === best.method && rank === best.rank && penalty === best.penalty;
  const cellsOf = (score) => {
    const [least, most] = [Math.min(...score.test_errors), Math.max(...score.test_errors)];
    return [
      [`${CONTENDERS[score.method]}, rank ${score.rank}`, isBest(score) && el("mark", {}, "Best")],
      score.penalty === null ? "–" : rounded(score.penalty),
      [score.test_error.toFixed(3), el("small", {}, `${least.toFixed(3)} to ${most.toFixed(3)} over the folds`)],
      score.train_error.toFixed(3),
    ];
  };
  const byRank = scores.toSorted((first, second) => first.rank - second.rank);
  return [
    facts([
      ["Best rank", best.rank],
      ["Best penalty", rounded(best.penalty)],
      ["Patients", count(patients)],
      ["Folds", folds],
    ]),
    table(["Model", "Penalty", "Error on hidden values", "Error on seen values"], byRank.map(cellsOf)),
    hint(
      "Lower is better, and 1 is no better than a constant guess. The best is the GLRM with the least error on hidden values.",
    ),
  ];
}

function comparison({ repeats, n_training: trained, n_test: tested, methods }) {
  const [first] = methods;
  const scoreRow = (label, pick) => [label, ...methods.map((method) => meanAndSpread(pick(method)))];
  const targets = Object.entries(first.targets);
  const averaged = Object.keys(METRICS).filter(
    (metric) => targets.filter(([, own]) => own.metric === metric).length > 1,
  );
  const rows = [
    ...targets.map(([name, { metric }]) => scoreRow(`${METRICS[metric]} for ${name}`, (one) => one.targets[name])),
    ...averaged.map((metric) => scoreRow(`${METRICS[metric]}, on average`, (one) => one[metric])),
    first.rand && scoreRow("Rand index", (one) => one.rand),
    first.adjusted_rand && scoreRow("Adjusted Rand index", (one) => one.adjusted_rand),
  ];
  return [
    facts([
      ["Random splits", repeats],
      ["Patients to train on", count(trained)],
      ["Patients to test on", count(tested)],
    ]),
    table(["Score", ...methods.map(({ method }) => CONTENDERS[method])], rows.filter(Boolean)),
    hint(
      "Each is the mean ± the standard deviation over the splits, on the test patients. A higher AUC or index is better, " +
        "and so is a lower error. Trust no difference that is smaller than the deviations.",
    ),
  ];
}

function meanAndSpread(score) {
  if (score?.mean == null) return "–";
  return `${score.mean.toFixed(3)}${score.std === null ? "" : ` ± ${score.std.toFixed(3)}`}`;
}
