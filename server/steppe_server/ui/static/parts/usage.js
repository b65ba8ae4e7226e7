// What nodes have, and how much of it their allocations hold.

import { url } from "../core/api.js";
import { share, sum } from "../core/format.js";

const ENDED = ["complete", "failed", "lost"];
const FILTER = ['DesiredStatus == "run"', ...ENDED.map((status) => `ClientStatus != "${status}"`)]
  .join(" and ");

export const NODES = { path: "/v1/nodes?resources=true" };
export const HOLDERS = {
  path: url`/v1/allocations?namespace=*&resources=true&task_states=false&filter=${FILTER}`,
};

export function statusOf(node) {
  if (node.Status !== "ready") return node.Status;
  if (node.Drain) return "draining";
  return node.SchedulingEligibility === "eligible" ? "ready" : "ineligible";
}

/** Each node with its `cpu` and `memory` as `{used, total}`, and its count of `allocations`. */
export function withUsage(nodes, allocs) {
  const holds = (alloc) => alloc.DesiredStatus === "run" && !ENDED.includes(alloc.ClientStatus);
  const byNode = Map.groupBy(allocs.filter(holds), (alloc) => alloc.NodeID);
  return nodes.map((node) => {
    const held = byNode.get(node.ID) ?? [];
    const amount = (field, of) => ({
      used: sum(held, (alloc) => alloc.Resources[field]),
      total: of(node.NodeResources) - of(node.ReservedResources),
    });
    return {
      ...node,
      allocations: held.length,
      cpu: amount("CPU", (each) => each.Cpu.CpuShares),
      memory: amount("MemoryMB", (each) => each.Memory.MemoryMB),
    };
  });
}

export const fractionOf = ({ used, total }) => share(used, total);

/** Of the nodes that are up. */
export function totalOf(nodes, resource) {
  const up = nodes.filter((node) => node.Status === "ready");
  return { used: sum(up, (n) => n[resource].used), total: sum(up, (n) => n[resource].total) };
}
