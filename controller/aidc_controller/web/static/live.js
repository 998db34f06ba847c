// The controller's server-sent events. EventSource cannot send a token, so they are read by fetch.

const RETRY_MS = 1000;
const SILENCE_MS = 10000;

// Returns a function that follows one place, and stops following the one before.
// A hidden tab follows none: a browser has only six connections for all tabs on one host.
export function liveSource(onParts, onFailure) {
  let following = new AbortController();
  return async ({ open, seconds, ref }) => {
    following.abort();
    following = new AbortController();
    const { signal } = following;
    // A search needs only the names to look through.
    const url = `api/view?${new URLSearchParams({ ...("find" in ref ? { find: "" } : ref), open, seconds })}`;
    while (!signal.aborted && !document.hidden) {
      const failure = await listen(url, signal, onParts).catch(() => ({ status: 0 }));
      if (signal.aborted) return;
      onFailure(failure);
      if ([400, 401, 403].includes(failure.status)) return;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  };
}

export function ask(url, signal) {
  const token = sessionStorage.getItem("token");
  return fetch(url, { signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
}

async function listen(url, signal, onParts) {
  // The controller speaks every second. A cut cable closes no connection, so silence is a loss.
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  try {
    const response = await ask(url, AbortSignal.any([signal, silence.signal]));
    if (!response.ok) return { status: response.status, message: await response.text() };
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS);
      const messages = (unread + chunk.value).split("\n\n");
      unread = messages.pop();
      for (const message of messages.filter((text) => text.startsWith("data: "))) {
        onParts(JSON.parse(message.slice("data: ".length)));
      }
    }
    return { status: 0 };
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}
