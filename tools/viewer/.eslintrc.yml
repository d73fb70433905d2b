root: true
extends: eslint:recommended
parserOptions: {ecmaVersion: 2020}
rules:
  # The page joins these files into one script. tsc sees them all, and checks the names they share.
  no-undef: "off"
  no-unused-vars: [error, {vars: local}]
  eqeqeq: error
  no-var: error
  prefer-const: error
  semi: error
  quotes: [error, single]
  no-eval: error
  # Names come from other users, and must never be parsed as markup.
  no-restricted-syntax: [error, "MemberExpression[property.name=/HTML$/]"]
