codes: [eng, en]
telltales: [the, and, of, is, you, was, are, that, have, with, what, this, they, she, it]
