// Signing in and out.

import { call, token } from "./api.js";
import { field } from "./fields.js";
import { Objection, openForm } from "./form.js";

export function signIn(shown) {
  const needsAdmin = Boolean(shown?.status);
  const hint = `${needsAdmin ? "Its" : "Its STREAM_TS_TOKEN to read, or its"} STREAM_TS_ADMIN_TOKEN to make changes. It is kept in this tab only.`;
  const refused = new Objection(
    `That is not this server’s ${needsAdmin ? "admin " : ""}token.`,
    "token",
  );
  openForm({
    title: needsAdmin ? "Sign in as an admin" : "This server needs a token",
    says: !needsAdmin && token.get() ? ["It no longer accepts the token that this tab had."] : [],
    fields: [
      field("token", "text", "Token", hint, { type: "password", required: true, blank: "" }),
    ],
    submit: "Sign in",
    async save({ token: bearer }) {
      if (!/^[!-~]+$/.test(bearer)) throw refused;
      const { access } = await call("GET", "status", { query: { limit: 0 }, bearer }).catch(
        (error) => {
          throw error.status === 401 ? refused : error;
        },
      );
      if (needsAdmin && !access.admin) throw refused;
      token.set(bearer);
      return access.admin ? "Signed in as an admin." : "Signed in to read.";
    },
  });
}

export function signOut() {
  token.forget();
  dispatchEvent(new Event("saved"));
}
