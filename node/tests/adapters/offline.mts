/** Leaves the frameworks no keys, proxies or endpoints of the machine's, and turns telemetry off. */

for (const name of Object.keys(process.env)) {
  if (!/^(PATH|TMPDIR|NODE_TEST_.*)$/.test(name)) delete process.env[name];
}

export const OFFLINE = {
  ANTHROPIC_API_KEY: "dummy",
  OPENAI_API_KEY: "dummy",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_AUTOUPDATER: "1",
  DISABLE_ERROR_REPORTING: "1",
};
Object.assign(process.env, OFFLINE);

/** The whole environment of a program that talks to the model at `url`. */
export function environment(url: string): Record<string, string | undefined> {
  const { PATH, ACTUM_KEYS, ACTUM_CACHE } = process.env;
  const home = { HOME: process.cwd(), CLAUDE_CONFIG_DIR: `${process.cwd()}/claude` };
  const endpoints = { ANTHROPIC_BASE_URL: url, OPENAI_BASE_URL: `${url}/v1` };
  return { ...OFFLINE, ...home, ...endpoints, PATH, ACTUM_KEYS, ACTUM_CACHE };
}
