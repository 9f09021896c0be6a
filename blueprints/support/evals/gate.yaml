# An answer passes if it holds each expected word, in any letter case.
scorer: icontains
