// Roots pi's tools in the worktree, and puts each write and command to the harness. See pi.py and streaming.py.
// The old package's name, which the new one answers to as well, is imported so that both work.
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import * as sdk from "@mariozechner/pi-coding-agent";

const { worktree, checkout, socket, keys, servers } = JSON.parse(process.env.HARNESS_PI);

async function ask(hook_event_name, event) {
  const connection = connect(socket);
  connection.write(`${JSON.stringify({ hook_event_name, tool_name: event.toolName, tool_input: event.input })}\n`);
  return JSON.parse(await text(connection));
}

function spawnHook({ command, cwd, env }) {
  const kept = Object.entries(env).filter(([name]) => !keys.includes(name));
  return { command, cwd, env: { ...Object.fromEntries(kept), PWD: worktree } };
}

// Since pi 0.85 a tool prefers the folder in its context to the one that it was made with.
function rooted(tool) {
  const inWorktree = (context) => Object.create(context ?? null, { cwd: { value: worktree } });
  return { ...tool, execute: (id, input, signal, update, context) => tool.execute(id, input, signal, update, inWorktree(context)) };
}

// pi's own MCP extension would start all of the user's servers. This one knows only those that the role grants.
function addServers(pi) {
  if (!sdk.createMcpExtension) {
    throw new Error("This version of pi has no MCP. Update pi, or remove the MCP servers from the role file's `tools`.");
  }
  const granted = Object.entries(JSON.parse(readFileSync(servers, "utf8")));
  const entries = granted.map(([name, config]) => ({ name, config, source: servers, scope: "global" }));
  return sdk.createMcpExtension({ loadConfig: () => ({ servers: entries, errors: [], autoEnableCodemode: false }) })(pi);
}

export default async function (pi) {
  if (servers) await addServers(pi);
  for (const tool of ["Read", "Grep", "Find", "Ls", "Write", "Edit"]) {
    pi.registerTool(rooted(sdk[`create${tool}ToolDefinition`](worktree)));
  }
  pi.registerTool(rooted(sdk.createBashToolDefinition(worktree, { spawnHook })));

  // The settings where pi starts are copied from the user's checkout, so they are trusted as that is.
  pi.on("project_trust", () => {
    const trusted = new sdk.ProjectTrustStore(sdk.getAgentDir()).get(checkout);
    return { trusted: trusted === null ? "undecided" : trusted ? "yes" : "no" };
  });

  pi.on("before_agent_start", (event) => ({
    systemPrompt: event.systemPrompt.replaceAll(process.cwd(), () => worktree),
  }));

  // An error thrown here blocks the call.
  pi.on("tool_call", async (event) => {
    if (event.toolName === "write" || event.toolName === "edit") {
      // An absolute path leaves pi no "~" or "@" to expand after the harness has judged it.
      event.input.path = resolve(worktree, event.input.path.replace(/^@/, "").replace(/^~(?=\/|$)/, process.env.HOME));
    } else if (event.toolName !== "bash") {
      return;
    }
    const { refusal } = await ask("PreToolUse", event);
    if (refusal) return { block: true, reason: refusal };
  });

  pi.on("tool_result", async (event) => {
    const { notices } = await ask("PostToolUse", event);
    if (notices) return { content: [...event.content, { type: "text", text: notices }] };
  });
}
