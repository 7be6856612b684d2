import sys

print(len(" ".join(sys.argv[1:]).split()))
