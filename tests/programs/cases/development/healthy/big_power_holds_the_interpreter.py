# One thread holds the interpreter's lock through long multiplications, and the others wait.
# Run: python3 $PROGRAM
# State: progressing
from concurrent.futures import ThreadPoolExecutor

modulus = 2**400009 - 1
with ThreadPoolExecutor(2) as executor:
    print("READY")
    for residue in executor.map(lambda base: pow(base, modulus - 1, modulus), [3, 5, 7]):
        print(residue == 1)
