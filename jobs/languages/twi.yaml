# Model-written, from the characters found in GhanaNLP's Twi corpus and from Unicode's names.
codes: [twi, tw, aka, ak, fat]
telltales: [ɛ, ɔ, wɔ, sɛ, mu, ne, nti, wɔn, yɛ, nso]
orthography:
  look_alikes:
    "\u03b5": ɛ  # Greek epsilon
    "\u03f5": ɛ  # Greek lunate epsilon
    "\u0511": ɛ  # Cyrillic reversed ze
    "\u0454": ɛ  # Cyrillic Ukrainian ie
    "\ua72b": ɛ  # tresillo
    "\u0510": Ɛ  # Cyrillic capital reversed ze
    "\u0404": Ɛ  # Cyrillic capital Ukrainian ie
    "\u0395": Ɛ  # Greek capital epsilon: what capitalising the first of these gives
    "\u2107": Ɛ  # Euler constant
    "\ua72a": Ɛ  # capital tresillo
    "\u1d10": ɔ  # small capital open o
    "\u2184": ɔ  # reversed c
    "\u037b": ɔ  # Greek reversed lunate sigma
    "\u2183": Ɔ  # Roman numeral reversed one hundred
    "\u03fd": Ɔ  # Greek capital reversed lunate sigma
    "\ua4db": Ɔ  # Lisu cha
  keyboard: {"3": ɛ, ")": ɔ}
  # Words in which a digit is a digit. Those in capitals, such as MP3, need no entry; mp3 is the word mpɛ.
  keyboard_exceptions: [3am, 3pm, 3rd, 3d, 3g, 3k, 3m, 3x, 3cm, 3mm, 3km, 3kg, 3mg, 3ml, 3gb, 3mb, 3hrs, 3mins, 3yrs,
    3days, a3, m3, cm3, ps3, tv3, web3, ghs3, ghc3, jhs3, shs3, form3, class3]
