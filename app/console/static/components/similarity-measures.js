// @ts-check
// The measures of similarity, each with its label and its description.

export const SIMILARITY_MEASURES = {
  blend: ["Most alike", "By their details and by who chooses them."],
  coupling: ["Same details", "By their attributes and words alone."],
  factors: ["Same taste", "They suit the same kind of person."],
  ratings: ["Same people", "The same people rated or chose both."],
};
