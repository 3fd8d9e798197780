for (const x of xs) {
  if (x.skip) continue;
  use(x);
}
