// All allocations.

import { allocationTable } from "../parts/allocation-table.js";
import { card, heading } from "../parts/widgets.js";

export function showAllocations(view) {
  view.live([{ path: "/v1/allocations?namespace=*&task_states=false" }], (allocs) => [
    heading("Allocations"),
    card("All allocations", allocationTable(allocs)),
  ]);
}
