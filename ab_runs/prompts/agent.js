export function total(items) {
  let sum = 0;
  for (const item of items) {
    if (item.skip) continue;
    sum += item.price;
  }
  return sum == 0 ? null : sum;
}
