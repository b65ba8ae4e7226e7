// Takes a job file, plans it, and runs exactly what was planned.

import { jobUrl, read, write } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { number } from "../core/format.js";
import { navigate } from "../core/location.js";
import { notify } from "../parts/dialog.js";
import { diff } from "../parts/diff.js";
import { failures } from "../parts/explanation.js";
import { jobPage } from "../parts/links.js";
import { body, button, callout, card, heading, muted } from "../parts/widgets.js";

const EXAMPLE = `job "hello" {
  group "hello" {
    task "hello" {
      driver = "raw_exec"

      config {
        command = "sh"
        args    = ["-c", "while true; do date; sleep 1; done"]
      }
    }
  }
}`;

const WORK = {
  Place: "to place",
  Canary: "as canaries",
  DestructiveUpdate: "to replace",
  InPlaceUpdate: "to update in place",
  Migrate: "to move",
  Stop: "to stop",
  Preemptions: "of other jobs to preempt",
  Ignore: "unchanged",
};

/** `edited` is the stored job to start from, if any. */
export function showRun(view, edited) {
  const outcome = h("div", { class: "stack", "aria-live": "polite" });
  let attempt = 0; // an answer to an earlier text is dropped
  const forget = () => {
    attempt += 1;
    patch(outcome);
  };
  const area = (label, rows, placeholder) =>
    h("textarea", { "aria-label": label, rows, placeholder, spellcheck: "false", oninput: forget });
  const source = area("Job file", 18, "Paste a job file here");
  const variables = area("Variables", 2, 'Variables, if the job has any: name = "value"');
  const fail = (error) => patch(outcome, callout("bad", error.message));

  async function plan() {
    forget();
    const mine = attempt;
    try {
      if (!source.value.trim()) throw new Error("Paste a job file, open one, or take the example.");
      const order = await submission(source.value, variables.value, edited?.Namespace);
      const planned = await write(jobUrl(order.Job, "/plan"), { Job: order.Job, Diff: true });
      if (mine !== attempt) return;
      patch(outcome, report(planned, () => run(order, planned).catch(fail)));
      outcome.scrollIntoView();
    } catch (error) {
      if (mine === attempt) fail(error);
    }
  }

  async function open({ target }) {
    if (!target.files.length) return;
    source.value = await target.files[0].text();
    target.value = "";
    forget();
  }

  function example() {
    source.value = EXAMPLE;
    forget();
  }

  const picker = h("input", { type: "file", hidden: true, onchange: open });
  view.draw(() => heading(edited ? `Edit ${edited.ID}` : "Run a job", {
    above: h("a", { href: edited ? jobPage(edited) : "/ui/jobs" }, edited?.ID ?? "Jobs"),
  }));
  view.root.append(
    card("HCL or JSON", body(source, variables, h("div", { class: "actions" },
      button("Plan", plan, "primary"), muted("A plan changes nothing."))),
    {
      aside: [
        picker,
        !edited && button("Example", example),
        button("Open a file", () => picker.click()),
      ],
    }),
    outcome);
  if (!edited) return;
  source.disabled = true;
  storedText(edited)
    .then((texts) => ([source.value, variables.value] = texts), fail)
    .finally(() => (source.disabled = false));
}

async function storedText(target) {
  try {
    const { Source, Variables, VariableFlags } = await read(jobUrl(target, "/submission"));
    const quoted = (text) => JSON.stringify(text).replace(/([$%])\{/g, "$1$1{");
    const flags = Object.entries(VariableFlags ?? {}).map(([name, v]) => `${name} = ${quoted(v)}`);
    return [Source, [Variables, ...flags].filter(Boolean).join("\n")];
  } catch (error) {
    if (error.status !== 404) throw error;
    return [JSON.stringify({ ...(await read(jobUrl(target))), Stop: false }, null, 2), ""];
  }
}

async function submission(Source, Variables, namespace = "default") {
  const Format = Source.trimStart().startsWith("{") ? "json" : "hcl2";
  if (Format === "json" && Variables.trim()) throw new Error("A job in JSON takes no variables.");
  const parsed = Format === "json"
    ? JSON.parse(Source)
    : await write(`/v1/jobs/parse?namespace=${namespace}`, { JobHCL: Source, Variables });
  const job = parsed.Job ?? parsed;
  if (!job.ID) throw new Error('The job has no "ID".');
  return {
    Job: { ...job, Namespace: job.Namespace || namespace },
    Submission: { Source, Format, Variables },
  };
}

async function run(order, { JobModifyIndex }) {
  await write(jobUrl(order.Job), { ...order, EnforceIndex: true, JobModifyIndex });
  notify(`${order.Job.ID} was submitted.`);
  navigate(jobPage(order.Job));
}

function report(plan, onRun) {
  const work = Object.entries(plan.Annotations.DesiredTGUpdates).map(([group, counts]) => {
    const parts = Object.keys(WORK).filter((kind) => counts[kind]);
    const text = parts.map((kind) => `${number(counts[kind])} ${WORK[kind]}`).join(", ");
    return h("p", {}, h("strong", {}, group), `: ${text || "nothing to do"}`);
  });
  const next = plan.NextPeriodicLaunch && new Date(plan.NextPeriodicLaunch).toLocaleString();
  return [
    plan.Warnings && callout("warn", plan.Warnings),
    failures("Would wait", plan.FailedTGAllocs),
    card("Plan", [
      body(work, next && h("p", {}, `First launch: ${next}`),
        plan.Diff.Type === "None" && h("p", {}, "The job is the same as the stored one.")),
      plan.Diff.Type !== "None" && diff(plan.Diff),
    ], { aside: button("Run", onRun, "primary") }),
  ];
}
