// The files that a dataset was read from, for reading them again with corrections.
// A File only refers to what is on the user's disk, so no patient is copied into the browser's storage.

/** By dataset id. */
export const heldFiles = new Map();

/**
 * The references outlast a reload in the tab's history, beside the dataset's address. They count only while a mark
 * is in sessionStorage, which signing out clears, and only while the files are as they were.
 */
export async function holdAcrossReloads(id) {
  const mark = `files ${id}`;
  if (heldFiles.has(id)) {
    try {
      history.replaceState({ id, files: heldFiles.get(id) }, "");
      sessionStorage.setItem(mark, "held");
    } catch {
      // A browser that keeps no file in its history asks for them again.
    }
  } else if (sessionStorage.getItem(mark) && history.state?.id === id) {
    const { files } = history.state;
    if ((await Promise.all(files.map(isUnchanged))).every(Boolean)) heldFiles.set(id, files);
  }
}

/** A browser refuses to read a file that was moved or changed since it was chosen. */
function isUnchanged(file) {
  return file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      (start) => start.byteLength === 1,
      () => false,
    );
}
