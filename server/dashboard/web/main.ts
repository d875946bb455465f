// The dashboard's entry: the routes, and signing in and out.
import { describeServer, tokensRequired } from "./api/session";
import { currentToken, setToken } from "./api/token";
import { startRouter } from "./core/router";
import type { Route, View } from "./core/router";
import { startTheme } from "./core/theme";
import { buildShell } from "./parts/shell";
import { compareView } from "./views/compare/view";
import { jobView } from "./views/jobs/job";
import { jobsView } from "./views/jobs/list";
import { kernelView } from "./views/kernel/view";
import { libraryView } from "./views/library";
import { newJobView } from "./views/new_job/view";
import { notFoundView } from "./views/not_found";
import { problemView } from "./views/problem/view";
import { signInView } from "./views/sign_in";
import { workersView } from "./views/workers";

const routes: Route[] = [
  [/^\/(?:library\/?)?$/, libraryView],
  [/^\/problems\/(\w+)\/?$/, problemView],
  [/^\/problems\/(\w+)\/kernels\/(\d+)\/?$/, kernelView],
  [/^\/compare\/?$/, compareView],
  [/^\/jobs\/?$/, jobsView],
  [/^\/jobs\/(\w+)\/?$/, jobView],
  [/^\/workers\/?$/, workersView],
  [/^\/new\/?$/, newJobView],
];

let whySignedOut = "";

function signOut(reason: string): void {
  whySignedOut = reason;
  setToken("");
  shell.showCaller(undefined);
  reload();
}

async function showCaller(): Promise<void> {
  const token = currentToken();
  // A view that needs the role reports this failure.
  const server = await describeServer().catch(() => undefined);
  if (token === currentToken()) shell.showCaller(server);
}

/** The URL stays as it is while the user signs in, so that a shared link still leads to its view. */
function guarded(view: View): View {
  return async (page) => {
    if (await tokensRequired()) {
      if (!currentToken()) return signInView(page, whySignedOut, () => reload());
      void showCaller();
    }
    return view(page);
  };
}

function choose(path: string): [View, string[]] {
  for (const [pattern, view] of routes) {
    const match = pattern.exec(path);
    if (match) return [guarded(view), match.slice(1)];
  }
  return [notFoundView, []];
}

startTheme();
const shell = buildShell(() => signOut(""));
const reload = startRouter(shell.main, choose);
window.addEventListener("tokenrefused", () => {
  // With no token, the server has been restarted with tokens since the page was loaded.
  if (currentToken()) signOut("The server no longer accepts your token. Sign in again.");
  else location.reload();
});
