#include "textflag.h"

// The child shares the stack and must not touch it, so all that it needs is in registers.
TEXT ·vfork(SB),NOSPLIT,$0-32
	BL	runtime·entersyscall(SB)
	MOVD	clone+0(FP), R9
	MOVD	calls+8(FP), R12
	MOVD	failure+16(FP), R13
	MOVD	0(R9), R8
	MOVD	8(R9), R0
	MOVD	16(R9), R1
	MOVD	24(R9), R2
	SVC
	CBZ	R0, next
	MOVD	R0, result+24(FP)
	BL	runtime·exitsyscall(SB)
	RET
next:
	MOVD	0(R12), R8
	MOVD	8(R12), R0
	MOVD	16(R12), R1
	MOVD	24(R12), R2
	MOVD	32(R12), R3
	ADD	$40, R12
	SVC
	CMP	$0, R0
	BGE	next
	MOVD	R0, (R13)
	MOVD	$127, R0
	MOVD	$94, R8 // exit_group
	SVC
	UNDEF
