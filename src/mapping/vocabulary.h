/*
 * The built-in words, as text that the dictionary indexes once per backend. Words are lower case
 * and singular, with ae, oe, ue and ss for umlauts and no accents; `_` joins the words of a phrase.
 * Entries end with `;`. In "meaning: term term;" each term stands for the meaning.
 */
#pragma once

extern const char vocabulary_abbreviations[]; /* meaning: terms; the same words, written short */
extern const char vocabulary_synonyms[];      /* meaning: terms; they mean the same in any trade */
extern const char vocabulary_translations[];  /* meaning: terms; German, French and Spanish */
extern const char vocabulary_related[];       /* groups that often, not always, mean the same */
extern const char vocabulary_contrasts[];     /* groups whose members exclude one another */
extern const char vocabulary_roles[];         /* role: words; see Role in dictionary.h */
extern const char vocabulary_units[];         /* family: unit=power unit=power; powers of ten */
extern const char vocabulary_plain_words[];   /* other real words, which are never typos */
