// Runs in viser's page on each connection.

const POLL_MS = 2000;
// viser's canvas has at most this many pixels along each of the window's.
const MAX_PIXEL_RATIO = 2;

clearInterval(window.jaxSplat?.timer);
window.jaxSplat?.notice.remove();

const notice = document.createElement("div");
notice.setAttribute("role", "status");
notice.style.cssText = `position: fixed; left: 1em; bottom: 1em; z-index: 1000; padding: 0.75em 1em;
  max-width: min(36em, 100% - 2em); border-radius: 4px; background: #25262b; color: white;
  font: 15px/1.4 sans-serif; overflow-wrap: anywhere`;

function say(text) {
  notice.textContent = text;
  document.body.append(notice);
}

// In a slow browser viser shrinks its canvas, and frames and screenshots would shrink with it.
function keepFullSize() {
  const fixedDpr = Math.min(Math.max(devicePixelRatio, 1), MAX_PIXEL_RATIO);
  window.__viserTestpoints?.devSettings.set({ fixedDpr });
}

// Chromium delays a socket that has often failed by more than the second that viser gives each
// attempt, so after half a minute none succeeds. A page that is loaded anew waits long enough.
let answers = 0;
async function watchServer() {
  keepFullSize();
  try {
    // Any answer will do, and the page itself is megabytes.
    await fetch("favicon.ico", { cache: "no-store" });
  } catch {
    answers = 0;
    if (!notice.isConnected) say("The viewer does not answer. Reload this page once it runs again.");
    return;
  }
  // Time enough for viser to connect by itself, which runs this script again.
  if (notice.isConnected && document.hasFocus() && ++answers === 3) location.reload();
}

// viser has no message for a double click, and asking it for single ones changes the pointer.
window.ondblclick = ({ target, clientX, clientY }) => {
  const { canvas, sendMessage } = window.__viserMutable;
  if (target !== canvas) return;
  const { left, top, width, height } = canvas.getBoundingClientRect();
  sendMessage({
    type: "ScenePointerMessage",
    event_type: "click",
    ray_origin: null,
    ray_direction: null,
    screen_pos: [[(clientX - left) / width, (clientY - top) / height]],
    modifier: null,
  });
};

keepFullSize();
window.jaxSplat = { notice, say, timer: setInterval(watchServer, POLL_MS) };
