pragma circom 2.0.0;
template P(){ signal input in; signal output o; assert(in > 0); o <== in*in; }
template T(){ signal input a[3]; signal input bb; signal input c[2]; signal output o; component p = P(); log(bb); log(a[1]); p.in <== bb; o <== p.o*a[2] + c[1]; }
component main {public [c]} = T();
