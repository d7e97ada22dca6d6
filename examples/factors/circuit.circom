pragma circom 2.1.0;

// Holds for 2 <= in < 2^32 + 2.
template InRange() {
    signal input in;
    signal bits[32];
    var sum = 2;
    for (var i = 0; i < 32; i++) {
        bits[i] <-- ((in - 2) >> i) & 1;
        bits[i] * (bits[i] - 1) === 0;
        sum += bits[i] * 2 ** i;
    }
    sum === in;
}

// The public product is not prime, and its factors stay secret.
template Factors() {
    signal input p;
    signal input q;
    signal output product;
    InRange()(p);
    InRange()(q);
    product <== p * q;
}

component main = Factors();
