// node issuer.js PORT SETTINGS: an OpenID provider that gives its clients JWT access tokens.
// SETTINGS is JSON with the signing keys, of which the first is used, and each client's claims.
import process from "node:process";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const { keys, clients } = JSON.parse(process.argv[3]);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys },
  clients: Object.keys(clients).map((name) => ({
    client_id: name,
    client_secret: "secret",
    grant_types: ["client_credentials"],
    redirect_uris: [],
    response_types: [],
    id_token_signed_response_alg: keys[0].alg,
  })),
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    resourceIndicators: {
      getResourceServerInfo: (_context, audience) => ({
        audience,
        scope: "",
        accessTokenFormat: "jwt",
        jwt: { sign: { alg: keys[0].alg, kid: keys[0].kid } },
      }),
    },
  },
  extraTokenClaims: (_context, token) => clients[token.clientId],
  ttl: { ClientCredentials: (context) => Number(context.get("x-lifetime")) },
});
provider.listen(port, "127.0.0.1", () => process.stdout.write("listening\n"));
