// Every text that is clipped, too small to read, or on top of another, as the browser laid it out.
const faults = [], boxes = [], TOLERANCE = 1;
const page = document.documentElement;
if (page.scrollWidth > page.clientWidth) faults.push(`horizontal overflow: ${page.scrollWidth}`);

const getLuminance = colour => {
  const [r, g, b] = colour.match(/[\d.]+/g).map(c => c / 255);
  const linearize = c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
  return 0.2126 * linearize(r) + 0.7152 * linearize(g) + 0.0722 * linearize(b);
};
const getBackground = element => {
  const colour = element && getComputedStyle(element).backgroundColor;
  return !element ? "255 255 255" : colour === "rgba(0, 0, 0, 0)" ? getBackground(element.parentElement) : colour;
};

const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  const node = texts.currentNode, element = node.parentElement, text = node.data.trim().slice(0, 40);
  if (!text || !element.checkVisibility()) continue;
  const style = getComputedStyle(element), chart = element.closest("svg");
  const range = new Range();
  range.selectNodeContents(node);

  const size = parseFloat(style.fontSize) * (chart ? chart.getScreenCTM().a : 1);
  if (size < 9) faults.push(`small: ${text}`);
  const luminances = [chart ? style.fill : style.color, getBackground(element)].map(c => getLuminance(c) + 0.05);
  const isSwatch = element.matches(".legend span");
  if (!isSwatch && Math.max(...luminances) / Math.min(...luminances) < 4.5) faults.push(`faint: ${text}`);

  const frames = [chart, element.closest("td, th"), element.closest(".card"), page].filter(Boolean);
  for (const box of range.getClientRects()) {
    boxes.push({box, node, text});
    for (const frame of frames.map(frame => frame.getBoundingClientRect())) {
      const overflows = [frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom];
      if (Math.max(...overflows) > TOLERANCE) faults.push(`clipped: ${text}`);
    }
  }
}

boxes.sort((a, b) => a.box.top - b.box.top);
boxes.forEach((a, index) => {
  for (let next = index + 1; boxes[next]?.box.top < a.box.bottom - TOLERANCE; next++) {
    const b = boxes[next];
    const overlap = Math.min(a.box.right, b.box.right) - Math.max(a.box.left, b.box.left);
    if (a.node !== b.node && overlap > TOLERANCE) faults.push(`overlap: ${a.text} | ${b.text}`);
  }
});
return [...new Set(faults)];
