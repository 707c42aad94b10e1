#include "textflag.h"

// The child shares the stack and must not touch it, so all that it needs is in registers.
TEXT ·vfork(SB),NOSPLIT,$0-32
	CALL	runtime·entersyscall(SB)
	MOVQ	clone+0(FP), BX
	MOVQ	calls+8(FP), R12
	MOVQ	failure+16(FP), R13
	MOVQ	0(BX), AX
	MOVQ	8(BX), DI
	MOVQ	16(BX), SI
	MOVQ	24(BX), DX
	SYSCALL
	TESTQ	AX, AX
	JZ	next
	MOVQ	AX, result+24(FP)
	CALL	runtime·exitsyscall(SB)
	RET
next:
	MOVQ	0(R12), AX
	MOVQ	8(R12), DI
	MOVQ	16(R12), SI
	MOVQ	24(R12), DX
	MOVQ	32(R12), R10
	ADDQ	$40, R12
	SYSCALL
	TESTQ	AX, AX
	JGE	next
	MOVQ	AX, (R13)
	MOVQ	$127, DI
	MOVQ	$231, AX // exit_group
	SYSCALL
	INT	$3
