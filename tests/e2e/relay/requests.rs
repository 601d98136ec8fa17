//! What the routes answer, refuse and keep to themselves.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use alloy_consensus::TxEip1559;
use alloy_primitives::{Address, U256, hex};
use gaswise_testkit::{Anvil, Fault, UnreliableNode, client, get};
use serde_json::{Value, json};

use crate::rig::{Relayed, Wallet, payment, rpc};

#[test]
fn json_rpc_shows_what_is_held_and_passes_only_reads() {
    for over_websocket in [false, true] {
        let anvil = Anvil::start(&[]);
        let node = if over_websocket { anvil.ws_url.clone() } else { anvil.url.clone() };
        let relay = Relayed::unadvised(anvil, &node, &[]);
        let (wallet, url) = (relay.wallet(0), format!("{}/rpc?deadline=1h", relay.cluster.url));
        let ask = |method: &str, params| rpc(&url, method, params).unwrap();
        let raws = [0, 1, 3].map(|nonce| wallet.sign(payment(nonce)));
        for raw in &raws {
            assert_eq!(ask("eth_sendRawTransaction", json!([raw.hex]))["result"], json!(raw.hash));
        }
        let count =
            |tag| ask("eth_getTransactionCount", json!([wallet.address, tag]))["result"].take();
        assert_eq!([count("latest"), count("pending")], ["0x0", "0x2"]);
        let shown = ask("eth_getTransactionByHash", json!([raws[1].hash]))["result"].take();
        assert_eq!([&shown["nonce"], &shown["r"], &shown["s"]], ["0x1", "0x0", "0x0"]);
        assert_eq!(ask("eth_getTransactionReceipt", json!([raws[1].hash]))["result"], Value::Null);

        let asked =
            json!({"from": wallet.address, "to": wallet.address, "maxPriorityFeePerGas": "0x0"});
        let filled = ask("eth_fillTransaction", json!([asked]))["result"]["tx"].take();
        // Twice anvil's first base fee.
        assert_eq!(
            [&filled["nonce"], &filled["gas"], &filled["maxFeePerGas"]],
            ["0x2", "0x5208", "0x77359400"]
        );

        // It reverts with one word, 42.
        let reverting = Address::repeat_byte(0x99);
        relay.anvil.call("anvil_setCode", json!([reverting, "0x602a5f5260205ffd"]));
        let call = json!([{"to": reverting}, "latest"]);
        let direct = rpc(&relay.anvil.url, "eth_call", call.clone()).unwrap()["error"].take();
        let relayed = ask("eth_call", call)["error"].take();
        assert_eq!([&relayed["code"], &relayed["data"]], [&json!(3), &direct["data"]]);

        for method in
            ["anvil_mine", "eth_sendTransaction", "eth_sign", "txpool_content", "debug_traceCall"]
        {
            assert_eq!(ask(method, json!([]))["error"]["code"], -32601, "{method}");
        }
        assert_eq!((relay.anvil.head(), relay.is_pooled(raws[0].hash)), (0, false));

        let post =
            |body: String| client().post(&url).body(body).send().unwrap().json::<Value>().unwrap();
        let batch = post(json!([{"id": "a", "method": "eth_chainId"}, 7]).to_string());
        assert_eq!(batch[0], json!({"jsonrpc": "2.0", "id": "a", "result": "0x7a69"}));
        assert_eq!(batch[1]["error"]["code"], -32600);
        assert_eq!(post(json!(vec![1; 101]).to_string())["error"]["code"], -32600);
        assert_eq!(post("{".into())["error"]["code"], -32700);
        // More than the changes that one address may make in a minute.
        assert!((0..130).all(|_| ask("net_version", json!([]))["result"] == "31337"));
    }
}

#[test]
fn bad_transactions_and_those_past_a_limit_are_refused_with_their_cause() {
    let anvil = Anvil::start(&[]);
    let node = anvil.url.clone();
    let relay =
        Relayed::unadvised(anvil, &node, &["--relay-max-held", "3", "--relay-max-per-sender", "2"]);
    let (first, second) = (relay.wallet(0), relay.wallet(1));
    let body = |wallet: &Wallet, transaction| json!({"raw": wallet.sign(transaction).hex, "deadline": "1h"});
    for (body, code, cause) in [
        (body(&first, TxEip1559 { chain_id: 1, ..payment(0) }), 400, "signed for chain 1"),
        (body(&first, TxEip1559 { gas_limit: 20_999, ..payment(0) }), 400, "intrinsic gas too low"),
        (
            body(&first, TxEip1559 { gas_limit: 1 << 40, ..payment(0) }),
            400,
            "exceeds block gas limit",
        ),
        (body(&first, TxEip1559 { value: U256::MAX, ..payment(0) }), 400, "insufficient funds"),
        (body(&Wallet::numbered(2), payment(0)), 400, "insufficient funds"),
        (json!({"raw": "0x03c0"}), 400, "blob transactions"),
        (json!({"raw": "0x02c0", "deadline": "2d"}), 400, "between 1s and 24h"),
        (json!({"raw": "0x02c0", "dedline": "1h"}), 400, "the body must have"),
        (body(&first, payment(0)), 202, ""),
        (body(&first, payment(0)), 200, ""),
        (body(&first, TxEip1559 { value: U256::from(2), ..payment(0) }), 409, "underpriced"),
        (body(&first, payment(1)), 202, ""),
        (body(&first, payment(2)), 429, "--relay-max-per-sender"),
        (body(&second, payment(0)), 202, ""),
        (body(&second, payment(1)), 429, "--relay-max-held"),
    ] {
        let (answered, said) = relay.post(&body).unwrap();
        assert!(
            answered == code && said["error"].as_str().unwrap_or("").contains(cause),
            "{answered} {said}"
        );
    }
    assert_eq!(relay.delete(first.sign(payment(1)).hash).0, 200);
    relay.hold(&second.sign(payment(1)), "1h");

    let list =
        |query: &str| get(&format!("{}/v1/transactions?{query}", relay.cluster.url)).unwrap();
    let page = list("state=held&limit=2").1;
    let rest = list(&format!("state=held&cursor={}", page["next"].as_str().unwrap())).1;
    assert_eq!(page["transactions"][0]["hash"], json!(second.sign(payment(1)).hash));
    assert_eq!((rest["transactions"].as_array().unwrap().len(), &rest["next"]), (1, &Value::Null));
    assert_eq!([&page["totals"]["held"], &page["totals"]["cancelled"]], [3, 1]);
    assert_eq!(["limit=0", "cursor=x", "state=lost"].map(|query| list(query).0), [400; 3]);
}

#[test]
fn only_json_rpc_takes_the_token_from_its_url_and_calls_from_a_wallets_origin() {
    let anvil = Anvil::start(&[]);
    let node = anvil.url.clone();
    let relay = Relayed::unadvised(anvil, &node, &["--token", "secret"]);
    let own = relay.cluster.url.as_str();
    for (path, origin, code) in [
        ("/rpc", own, 401),
        ("/rpc?token=wrong", own, 401),
        ("/rpc?token=secret", own, 200),
        ("/rpc?token=secret&dedline=1h", own, 400),
        ("/rpc?token=secret", "chrome-extension://abc", 200),
        ("/rpc?token=secret", "https://example.org", 403),
        ("/v1/transactions?token=secret", own, 401),
        ("/v1/audits", "chrome-extension://abc", 403),
    ] {
        let request = client().post(format!("{own}{path}")).header("origin", origin);
        let answer = request.body(r#"{"id": 1, "method": "eth_chainId"}"#).send().unwrap();
        assert_eq!(answer.status(), code, "{path} from {origin}");
    }
}

/// The files under `folder` that hold `secret`, as bytes or in hex.
fn holders(folder: &Path, secret: &str) -> Vec<String> {
    let forms = [hex::decode(secret).unwrap(), secret.into()];
    let look = |path: &Path| {
        if path.is_dir() {
            return holders(path, secret);
        }
        let bytes = fs::read(path).unwrap();
        let holds = forms.iter().any(|form| bytes.windows(form.len()).any(|part| part == form));
        Vec::from_iter(holds.then(|| path.display().to_string()))
    };
    fs::read_dir(folder).unwrap().flat_map(|file| look(&file.unwrap().path())).collect()
}

#[test]
fn a_signature_is_in_one_private_file_until_it_is_final_and_nowhere_else() {
    let anvil = Anvil::start(&[]);
    let node = UnreliableNode::start(&anvil.url);
    let mut relay = Relayed::unadvised(anvil, &node.url, &["--log", "trace"]);
    let raw = relay.wallet(0).sign(payment(0));
    let (url, folder) = (relay.cluster.url.clone(), relay.cluster.folder(""));
    let signature = &raw.hex[raw.hex.len() - 60..];
    let mut said = String::new();

    // Some providers repeat the request in their errors.
    node.set(Fault::Rejects(&["eth_sendRaw"], 200, -32000, format!("no: {}", raw.hex).leak()));
    let (code, refusal) = relay.post(&json!({"raw": raw.hex, "deadline": "1s"})).unwrap();
    said += &format!("{refusal}{}", relay.status(raw.hash));
    assert_eq!((code, holders(&folder, signature)), (400, vec![]), "{refusal}");
    node.set(Fault::None);

    for body in [
        json!(raw.hex),
        json!({&raw.hex: 1}),
        json!({"raw": "0x", "deadline": raw.hex}),
        json!({"raw": [raw.hex]}),
    ] {
        said += &relay.post(&body).unwrap().1.to_string();
    }
    said += &relay.hold(&raw, "1h").to_string();
    for (method, param) in [
        (&*raw.hex, json!(1)),
        ("eth_getTransactionByHash", json!(raw.hex)),
        ("eth_getTransactionByHash", json!(raw.hash)),
    ] {
        said += &rpc(&format!("{url}/rpc"), method, json!([param])).unwrap().to_string();
    }
    said += &get(&format!("{url}/v1/transactions")).unwrap().1.to_string();
    let [file] = &holders(&folder, signature)[..] else { panic!("it is not in exactly one file") };
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);

    relay.hold(&relay.wallet(0).sign(payment(1)), "1s");
    relay.reaches(raw.hash, "included");
    relay.anvil.mine(64);
    relay.until(raw.hash, |status| status["final"] == true);
    said += &(relay.cluster.metrics() + &relay.cluster.stop());
    assert!(!said.contains(signature), "{said}");
    assert_eq!(holders(&folder, signature), [""; 0]);
}
