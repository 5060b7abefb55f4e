// Shows a page that the server wrote, such as a report.
import { el } from "../dom.js";

/** The frame can run no script and fetch nothing. It is as tall as its content, so that only the page scrolls. */
export function framed(html, title) {
  const onload = () => {
    const root = frame.contentDocument.documentElement;
    root.innerHTML = html;
    const fit = () => (frame.style.height = `${Math.ceil(root.getBoundingClientRect().height)}px`);
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(root);
  };
  const frame = el("iframe", {
    title,
    sandbox: "allow-same-origin allow-modals",
    src: "report-frame",
    onload,
  });
  return frame;
}
