// Variables, to read. Values are secrets more often than not, so each is hidden until asked for.

import { url } from "../core/api.js";
import { h } from "../core/dom.js";
import { grid, table } from "../parts/table.js";
import { ago, card, code, facts, heading, muted } from "../parts/widgets.js";

const above = () => h("a", { href: "/ui/variables" }, "Variables");

export function showVariables(view, prefix) {
  const link = (v) => h("a", { href: url`/ui/variables/var/${v.Path}@${v.Namespace}` }, v.Path);
  view.live([{ path: url`/v1/vars?namespace=*&prefix=${prefix}` }], (variables) => [
    heading(prefix || "Variables", { above: prefix && above() }),
    card("All variables", table(variables, [
      { name: "Path", value: (v) => v.Path, cell: link, wide: true },
      { name: "Namespace", value: (v) => v.Namespace, facet: true },
      { name: "Changed", value: (v) => v.ModifyTime, cell: (v) => ago(v.ModifyTime) },
    ], { noun: "variables", key: (v) => `${v.Namespace} ${v.Path}`, sort: "Path" })),
  ]);
}

export function showVariable(view, { ID, Namespace }) {
  let revealed = false;
  const toggle = () => {
    revealed = !revealed;
    view.redraw();
  };
  view.live([{ path: url`/v1/var/${ID}?namespace=${Namespace}` }], (variable) => [
    heading(variable.Path, { above: above() }),
    facts({ Namespace, Changed: ago(variable.ModifyTime), Lock: variable.Lock && "held" }),
    card("Items", grid(Object.entries(variable.Items ?? {}), [
      { name: "Key", cell: ([name]) => name },
      { name: "Value", cell: ([, text]) => (revealed ? code(text) : muted("hidden")), wide: true },
    ]), { aside: h("button", { type: "button", onclick: toggle }, revealed ? "Hide" : "Reveal") }),
  ]);
}
