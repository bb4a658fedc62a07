# It has only C functions, which cursor.pxd declares.
