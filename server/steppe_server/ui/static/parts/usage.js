// What nodes have, and how much of it their allocations hold.

import { share, sum } from "../core/format.js";

export const NODES = { path: "/v1/nodes?resources=true" };
export const ALLOCATED = { path: "/v1/nodes/allocated", restMs: 1000 }; // any allocation wakes it

export function statusOf(node) {
  if (node.Status !== "ready") return node.Status;
  if (node.Drain) return "draining";
  return node.SchedulingEligibility === "eligible" ? "ready" : "ineligible";
}

/** Each node with its `cpu` and `memory` as `{used, total}`, and its count of `allocations`. */
export function withUsage(nodes, allocated) {
  return nodes.map((node) => {
    const held = Object.hasOwn(allocated, node.ID) ? allocated[node.ID] : {};
    const amount = (field, of) => ({
      used: held[field] ?? 0,
      total: of(node.NodeResources) - of(node.ReservedResources),
    });
    return {
      ...node,
      allocations: held.Allocations ?? 0,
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
