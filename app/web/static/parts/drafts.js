// Corrections that are not yet applied. They outlast a reload, and hold only names and options.

export const drafts = {
  read: (datasetId) => JSON.parse(sessionStorage.getItem(`draft ${datasetId}`)),
  write(datasetId, draft) {
    if (draft) sessionStorage.setItem(`draft ${datasetId}`, JSON.stringify(draft));
    else sessionStorage.removeItem(`draft ${datasetId}`);
  },
};
