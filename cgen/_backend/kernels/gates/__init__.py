"""The gates of a recurrent cell in one pass, with every value between them in a register.

`terms` turns the form into operations on 32 bits. An instruction set spells these in a subclass of
`GateAssembly`, and `portable.gates` spells them in C.
"""
