// For busy.go: a push that Go's assembler does not see, and so gives no row.
TEXT ·planted(SB), 4, $0
	BYTE $0x50 // push rax
	BYTE $0x58 // pop rax
	RET
