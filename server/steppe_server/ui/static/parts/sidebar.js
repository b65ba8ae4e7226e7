// The navigation, with who is signed in and the choice of light or dark.

import { read } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { TOKEN_SELF } from "./sign-in.js";

const THEME_KEY = "steppe.theme";
const NEXT_THEME = { system: "light", light: "dark", dark: "system" };

const SECTIONS = [
  ["cluster", "Cluster", "M3 3h6v6H3zM11 3h6v6h-6zM3 11h6v6H3zM11 11h6v6h-6z"],
  ["jobs", "Jobs", "M10 2.5l7 3.5-7 3.5L3 6zM3 10l7 3.5 7-3.5M3 14l7 3.5 7-3.5"],
  ["deployments", "Deployments", "M10 13V3M6 7l4-4 4 4M3 13v4h14v-4"],
  ["allocations", "Allocations", "M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8"],
  ["evaluations", "Evaluations", "M2 10h4l2-6 4 12 2-6h4"],
  ["clients", "Nodes", "M5 5h10v10H5zM8 2v3M12 2v3M8 15v3M12 15v3M2 8h3M2 12h3M15 8h3M15 12h3"],
  ["servers", "Servers", "M3 3h14v6H3zM3 11h14v6H3zM6 6h1M6 14h1"],
  ["variables", "Variables", "M7 3H5v5l-2 2 2 2v5h2M13 3h2v5l2 2-2 2v5h-2"],
];
const PERSON = "M10 3a3 3 0 100 6 3 3 0 000-6M4 17c0-6 12-6 12 0";
const CONTRAST = "M10 3a7 7 0 100 14 7 7 0 000-14v14M10 7h4M10 10h6M10 13h4";

let section = "";
let account = ""; // empty where the cluster has no tokens

function icon(outline) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", outline);
  svg.append(path);
  return svg;
}

function entry(name, href, label, outline) {
  return h("a", { href, "aria-current": name === section && "page" },
    icon(outline), h("span", {}, label));
}

export function drawSidebar(current = section) {
  section = current;
  const theme = localStorage.getItem(THEME_KEY) ?? "system";
  document.documentElement.dataset.theme = theme;
  const onclick = () => {
    localStorage.setItem(THEME_KEY, NEXT_THEME[theme] ?? "system");
    drawSidebar();
  };
  patch(document.getElementById("sidebar"),
    h("a", { class: "brand", href: "/ui/" },
      h("img", { src: "/ui/static/icon.svg", alt: "" }), "Steppe"),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(([name, label, outline]) =>
      entry(name, name === "cluster" ? "/ui/" : `/ui/${name}`, label, outline))),
    h("footer", {},
      account && entry("token", "/ui/settings/tokens", account, PERSON),
      h("button", { type: "button", onclick }, icon(CONTRAST), `Theme: ${theme}`)));
}

export async function identify() {
  try {
    account = (await read(TOKEN_SELF)).Name || "Signed in";
  } catch (error) {
    account = error.status === 403 ? "Sign in" : "";
  }
  drawSidebar();
}
