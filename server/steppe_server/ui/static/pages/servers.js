// The servers, and how many of them the cluster can lose.

import { count } from "../core/format.js";
import { grid } from "../parts/table.js";
import { badge, callout, card, code, facts, heading, muted } from "../parts/widgets.js";

const everyMs = 3000; // whether a server is alive is not in the replicated state

export function showServers(view) {
  view.live([{ path: "/v1/agent/members", everyMs }], ({ Members, ServerName }) => {
    const leader = view.want({ path: "/v1/status/leader?stale=true", everyMs }).value;
    const peers = view.want({ path: "/v1/operator/raft/configuration", everyMs }).value?.Servers;
    const peer = (member) => peers?.find(({ ID }) => ID === member.Tags.id);
    const voters = Members.filter((member) => peer(member)?.Voter);
    const alive = voters.filter((member) => member.Status === "alive").length;
    const spare = Math.max(alive - Math.floor(voters.length / 2) - 1, 0);
    const role = (member) => {
      if (!peer(member)) return "";
      return badge(peer(member).Leader ? "leader" : peer(member).Voter ? "follower" : "non-voter");
    };
    const name = (member) => member.Name.replace(/\.global$/, "");
    return [
      heading("Servers"),
      leader === "" && callout("bad", "The cluster has no leader, so nothing can be changed."),
      peers && facts({ Voters: voters.length, "Can lose": count(spare, "server") }),
      card("All servers", grid(Members, [
        { name: "Server", cell: (m) => [name(m), name(m) === ServerName && muted(" (this one)")] },
        { name: "Status", cell: (m) => badge(m.Status) },
        { name: "Role", cell: role },
        { name: "Address", cell: (m) => code(`${m.Addr}:${m.Port}`) },
        { name: "Datacenter", cell: (m) => m.Tags.dc },
        { name: "Version", cell: (m) => m.Tags.build },
      ])),
    ];
  });
}
