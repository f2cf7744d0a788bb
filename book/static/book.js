// Additions to the theme: enlarged images, a scroll hint on wide tables, and downloads over file: URLs.

// Called by the script that publishing/pages.py writes beside each notebook.
function saveNotebook(fileName, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/x-ipynb+json" }));
  link.download = fileName;
  link.click();
}

function showEnlargedImage(image) {
  const dialog = document.createElement("dialog");
  const closeButton = Object.assign(document.createElement("button"), { textContent: "Close" });
  const enlargedImage = Object.assign(new Image(), { src: image.src, alt: image.alt });
  dialog.className = "xnn-enlarged";
  dialog.append(closeButton, enlargedImage);
  dialog.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

function handleClick(event) {
  const notebookLink = event.target.closest("a[href*='_sources/'][href$='.ipynb']");
  if (notebookLink && location.protocol === "file:") {
    // Over a file: URL the browser would display the notebook as JSON, but it can still load a script.
    event.preventDefault();
    document.head.append(Object.assign(document.createElement("script"), { src: `${notebookLink.href}.js` }));
  } else if (event.target.matches(".bd-article img")) {
    event.preventDefault();
    showEnlargedImage(event.target);
  }
}

function addScrollHints() {
  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      target.previousElementSibling.hidden = target.scrollWidth <= target.clientWidth + 1;
    }
  });
  for (const table of document.querySelectorAll(".bd-article :is(.xnn:has(> table.dataframe), table.table)")) {
    const hint = Object.assign(document.createElement("div"), { className: "xnn-cue", hidden: true });
    hint.textContent = "This table has more columns. Scroll sideways →";
    table.before(hint);
    observer.observe(table);
  }
}

document.addEventListener("click", handleClick);
document.addEventListener("DOMContentLoaded", addScrollHints);
