//! A real Chromium, driven over WebDriver.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use reqwest::blocking::Client;
use scull_protocol::ReservedPort;
use serde_json::{Value, json};

pub struct Browser {
    driver: Child,
    client: Client,
    session: String,
}

impl Browser {
    pub fn open(page: &Path) -> Browser {
        // With --port=0 it takes a port that is free for IPv6, and exits if IPv4's is in use.
        let reserved = ReservedPort::new().unwrap();
        let port = reserved.address.port();
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).stdout(Stdio::piped());
        let mut driver = command.spawn().expect("chromedriver");
        let mut lines =
            BufReader::new(driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|it| it.contains("started successfully")), "chromedriver did not start");
        let client =
            Client::builder().no_proxy().timeout(Duration::from_secs(300)).build().unwrap();
        let mut browser =
            Browser { driver, client, session: format!("http://127.0.0.1:{port}/session") };
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "ALL" } });
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.post("/url", json!({ "url": format!("file://{}", page.display()) }));
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let response =
            self.client.post(format!("{}{path}", self.session)).json(&body).send().unwrap();
        let (status, mut answer) = (response.status(), response.json::<Value>().unwrap());
        assert!(status.is_success(), "{path} {body}: {answer}");
        answer["value"].take()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})].map(it => it.textContent)");
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    pub fn text(&self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// Clicks an option of one of the page's lists.
    pub fn choose(&self, list: &str, option: &str) {
        let path = format!("//select[@id='{list}']/option[.='{option}']");
        let found = self.post("/element", json!({ "using": "xpath", "value": path }));
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{element}/click"), json!({}));
    }

    /// A script's errors and whatever the page tried to load both end up in its console.
    #[track_caller]
    pub fn assert_console_is_empty(&self) {
        assert_eq!(self.post("/se/log", json!({ "type": "browser" })), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.client.delete(&self.session).send().ok();
        self.driver.kill().and_then(|()| self.driver.wait()).ok();
    }
}
