# It has only C functions, which numerals.pxd declares.
