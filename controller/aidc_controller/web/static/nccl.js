// The two ends of a connection, as a line of NCCL's log names them.
//
// A line begins with "host:pid:tid [gpu]". It names the peer as "address<port>", which is that of
// the TCP connection that set things up, and often on another network. The RDMA ends are GIDs:
// "localGid X remoteGidsY", with no space before Y, or "local GID X, remote GID Y".

const GID = String.raw`([\da-f]*:[\da-f:.]*[\da-f])`;
const LOCAL_END = [new RegExp(String.raw`local ?gid ?${GID}`, "i"), /([\w.-]+):\d+:\d+ \[-?\d+\]/];
const REMOTE_END = [new RegExp(String.raw`remote ?gids? ?${GID}`, "i"), /(?:peer|to) ([\w.:%-]+)<\d+>/];

// Each end as a list of names for it, the most exact first. Null if the text is not NCCL's.
export function ncclEnds(text) {
  const ends = [LOCAL_END, REMOTE_END].map((patterns) => patterns.map((p) => text.match(p)?.[1]).filter(Boolean));
  return ends[1].length || /\bNCCL (WARN|INFO)\b/.test(text) ? ends : null;
}

// The IPv4 address in a RoCE v2 GID, in either spelling. Any other text comes back as it is.
export function withoutGid(text) {
  const [, dotted, high, low] = text.match(/^[0:]*:ffff:(?:([\d.]+)|([\da-f]{1,4}):([\da-f]{1,4}))$/i) ?? [];
  if (!high) return dotted ?? text;
  return [high, low].flatMap((half) => [parseInt(half, 16) >> 8, parseInt(half, 16) & 255]).join(".");
}
