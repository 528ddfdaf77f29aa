// What JavaScript lacks for the values that JSON holds.

export const isPresent = (value) => value !== null && value !== undefined;
export const isSame = (first, second) => JSON.stringify(first) === JSON.stringify(second);
