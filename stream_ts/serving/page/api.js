// Calls to the server, with this tab's token.

const READ_MS = 15000;
const WRITE_MS = 60000;

// An answer of the server's own that is not a success. Any other failure is a plain Error.
export class Refusal extends Error {
  constructor(status, { error, reason, field }) {
    super(error);
    Object.assign(this, { status, reason, field });
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export const pathOf = (name) => `experiments/${encodeURIComponent(name)}`;

// Keeps every digit of a seed or an id that is too long for a number, so that saving changes none.
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source }) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? JSON.rawJSON(source) : value,
  );

export async function call(
  method,
  path,
  { query, body, headers, bearer = token.get(), parse = JSON.parse } = {},
) {
  const given = Object.entries(query ?? {}).filter(([, value]) => value !== undefined);
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, {
    method,
    body: body && JSON.stringify(body),
    headers: { ...headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) },
    signal: AbortSignal.timeout(method === "GET" ? READ_MS : WRITE_MS),
  }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.status === 204) return null;
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) {
    throw new Error(
      `A proxy or a gateway answered in the server’s place, with status ${response.status}.`,
    );
  }
  const answer = parse(await response.text());
  if (!response.ok) throw new Refusal(response.status, answer);
  return answer;
}

export const get = (path, query) => call("GET", path, { query });

export const getReport = (name, segment) =>
  call("GET", pathOf(name), { query: { segment }, parse: parseExactly });
