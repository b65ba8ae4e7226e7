// The difference between two versions of a job.

import { h } from "../core/dom.js";

const SIGNS = { Added: "+", Deleted: "-", Edited: "~" };

function line(item, depth, ...text) {
  return h("div", { class: item.Type.toLowerCase() },
    `${SIGNS[item.Type] ?? " "} ${"  ".repeat(depth)}`, text,
    item.Annotations && h("em", {}, `  ${item.Annotations.join(", ")}`));
}

function field(item, depth) {
  const [before, after] = [JSON.stringify(item.Old), JSON.stringify(item.New)];
  const value = { Added: after, Deleted: before }[item.Type] ?? `${before} → ${after}`;
  return line(item, depth, `${item.Name}: ${value}`);
}

function block(item, label, depth) {
  const changed = (items) => (items ?? []).filter(({ Type }) => Type !== "None");
  return [
    line(item, depth, h("strong", {}, label)),
    changed(item.Fields).map((each) => field(each, depth + 1)),
    changed(item.Objects).map((each) => block(each, each.Name, depth + 1)),
    changed(item.TaskGroups).map((each) => block(each, `group "${each.Name}"`, depth + 1)),
    changed(item.Tasks).map((each) => block(each, `task "${each.Name}"`, depth + 1)),
  ];
}

export function diff(changes) {
  return h("pre", { class: "diff", tabindex: 0 }, block(changes, `job "${changes.ID}"`, 0));
}
